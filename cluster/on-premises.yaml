# A Ray cluster on machines of your own, each reachable by SSH and running Docker.
# Fill in the addresses, the user and the image, then:
#     ray up cluster/on-premises.yaml
#     ray exec cluster/on-premises.yaml 'adtune search --task mci_nc --address auto'
cluster_name: adtune

# `ray up` makes a token in ~/.ray/auth_token and copies it to every node.
auth_mode: token

provider:
  type: local
  head_ip: 10.0.0.10
  worker_ips: [10.0.0.11, 10.0.0.12]

auth:
  ssh_user: researcher
  ssh_private_key: ~/.ssh/id_ed25519

docker:
  image: registry.example.org/adtune:0.4.0
  container_name: adtune
  pull_before_run: true
  run_options: [--ulimit nofile=65536:65536]
  # Only the head sees the workspace. The folder must belong to user 1000, the image's user.
  head_run_options: [--volume /srv/adtune:/data, --env ADTUNE_WORKSPACE=/data/workspace]

# These run inside the container, where the only Ray processes are this cluster's.
# Saying that there is no TPU keeps Ray from asking a cloud metadata address.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml --resources='{"TPU": 0}'

worker_start_ray_commands:
  - ray stop
  - >-
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats --resources='{"TPU": 0}'
