# One search as a KubeRay job (KubeRay 1.6 or newer), with GPU workers that autoscale.
# It needs a volume claim named adtune-workspace that holds an imported workspace. Fill in the image, then:
#     kubectl apply -f cluster/kuberay.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: adtune
spec:
  entrypoint: >-
    adtune search --task mci_nc --address auto --gpus-per-trial 1 --wait 20m --workspace /data/workspace
  # The same command continues a search, so a retry loses no finished trial.
  backoffLimit: 3
  # The job is submitted from inside the head's pod, so no other pod needs to reach the dashboard.
  submissionMode: SidecarMode
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay keeps a random token in a Secret and gives it to every Ray container.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: adtune}
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: head
              image: registry.example.org/adtune:0.4.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: workspace, mountPath: /data}
          volumes:
            - name: workspace
              persistentVolumeClaim: {claimName: adtune-workspace}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          metadata:
            labels: {app.kubernetes.io/part-of: adtune}
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            containers:
              - name: worker
                image: registry.example.org/adtune:0.4.0
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
# Admit only this job's own pods, and KubeRay's operator, which follows the job through the dashboard.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: adtune
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: adtune}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: adtune}
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports:
        - {port: 8265, protocol: TCP}
