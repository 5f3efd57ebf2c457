# A Ray cluster on AWS: a head that holds the workspace, and GPU workers that come and go with the trials.
# Fill in the subnet, the security group and the image. Then, from a machine that reaches the subnet:
#     ray up cluster/aws.yaml
#     ray rsync-up cluster/aws.yaml adtune-workspace/ /home/adtune/adtune-workspace/
#     ray exec cluster/aws.yaml 'adtune search --task mci_nc --address auto --gpus-per-trial 1 --wait 20m'
#     ray rsync-down cluster/aws.yaml /home/adtune/adtune-workspace/ adtune-workspace/
cluster_name: adtune
max_workers: 16
upscaling_speed: 2.0
idle_timeout_minutes: 5

# `ray up` makes a token in ~/.ray/auth_token and copies it to every node.
auth_mode: token

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true
  # A stopped worker's disk could still hold scans that the object store spilled.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.org/adtune:0.4.0
  container_name: adtune
  pull_before_run: true
  run_options: [--ulimit nofile=65536:65536]

head_node_type: head

available_node_types:
  head:
    # No trials here: the head's cores are for the driver.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      <<: &private_node
        ImageId: latest_dlami
        # A private subnet with a route to the image registry and the EC2 API.
        SubnetIds: [subnet-0123456789abcdef0]
        # Admit the group's own members, and SSH from your network. Without a group of yours,
        # Ray makes one that admits SSH from anywhere.
        SecurityGroupIds: [sg-0123456789abcdef0]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu_worker:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      <<: *private_node

# The image holds everything, so Ray's default installs are turned off.
setup_commands: []
head_setup_commands: []

# These run inside the container, where the only Ray processes are this cluster's.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
