apiVersion: volprime.io/v1alpha1
kind: VolumeSource
metadata:
  name: model
spec:
  items:
  - huggingFace:
      repo: org/model
      revision: main # or a commit
      include: ["*.safetensors", "*.json"]
      endpoint: https://huggingface.co # or a mirror
      secretRef: {name: hub-token} # leave out for a public model
  cache: {storageClassName: models}
  pod:
    tolerations: # a copy is made on its replica's node
    - {key: nvidia.com/gpu, operator: Exists}
