# Stands for a user's Argo CD install.
resources: [argocd-cm.yaml]
components: [../../../deploy/argocd/health]
