# To repeat this run: ctrl-run 'lead.html.run.yaml' --output <new path>
input:
- article.txt
reader: null
limit: null
sample: null
output: null
writer: null
targets:
  length: 30
attributes:
  length:
    name: length
    tolerance: 2.0
    relative_tolerance: 0.03
backbone: null
policy:
  name: lead
  k: 3
reward: null
searcher:
  name: follow
budget: null
oracle: false
metrics: []
training: null
seed: 0
batch_size: 32
workers: 0
record:
  format: 1
  packages:
    python: 3.11.7
    ctrlkit: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    tokenizers: 0.23.3
    sentencex: 1.0.32
    rouge-score: 0.1.2
    bert-score: 0.3.13
  models: {}
