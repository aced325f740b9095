namespace: soc
resources: [../../../deploy/install]
images:
  - {name: localhost/triage-operator, newName: registry.example.com/triage, newTag: "1"}
