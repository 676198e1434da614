# Needs the KubeRay operator, 1.6 or later, which makes the token. Set `image` to your build.
#   kubectl apply --filename infra/kuberay.yaml
#   kubectl exec -it service/cxr-ray-head-svc -- bash    # then, in /project: dvc repro
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: cxr-ray
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        volumes: &volumes
          - name: project
            persistentVolumeClaim: {claimName: cxr-ray-project}
        containers:
          - name: ray
            image: &image registry.example.org/cxr-ray:0.1.0
            volumeMounts: &mounts
              - {name: project, mountPath: /project}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 4
      minReplicas: 1
      maxReplicas: 100
      rayStartParams: {}
      template:
        spec:
          securityContext: *user
          volumes: *volumes
          containers:
            - name: ray
              image: *image
              volumeMounts: *mounts
              resources:
                limits: {cpu: "8", memory: 24Gi}
    - groupName: gpu
      replicas: 1
      minReplicas: 0
      maxReplicas: 5
      rayStartParams: {}
      template:
        spec:
          securityContext: *user
          volumes: *volumes
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: *image
              volumeMounts: *mounts
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
# With no storage class that can be shared, make this ReadWriteOnce and mount it on the head alone.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cxr-ray-project
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
---
# Only the cluster's own pods may connect to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cxr-ray
spec:
  podSelector: &own
    matchLabels: {ray.io/cluster: cxr-ray}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *own
