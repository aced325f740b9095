# Run `ollama pull llama3.2` first. In a cluster, set baseUrl to Ollama's Service,
# such as http://ollama:11434/v1.
apiVersion: triagequeue.dev/v1alpha1
kind: TriageModel
metadata:
  name: main
spec:
  api: OpenAI
  baseUrl: http://localhost:11434/v1
  model: llama3.2
  # Match OLLAMA_NUM_PARALLEL: Ollama queues further calls, which then run into itemTimeout.
  limits:
    concurrency: 1
  # Together these fit Ollama's default context of 4,096 tokens. It cuts a longer prompt.
  maxInputTokens: 3000
  maxOutputTokens: 512
  extraBody:
    temperature: 0
