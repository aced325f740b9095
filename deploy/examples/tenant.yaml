# One customer. `triage tenant token NAME` makes a token, and prints the entry to put under tokens.
apiVersion: triagequeue.dev/v1alpha1
kind: TriageTenant
metadata:
  name: acme
spec:
  note: 10.0.0.5 is the weekly scanner.
  budget:
    tokensPerDay: 2000000
    tokensPerMonth: 40000000
  expectAlertsWithin: 1h
  tokens: []
