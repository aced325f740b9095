# Lets an overlay's `images:` reach the workers' image, which the operator reads from a ConfigMap.
images:
  - kind: ConfigMap
    path: data/image
