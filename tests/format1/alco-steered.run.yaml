# To repeat this run: ctrl-run 'alco-steered.run.yaml' --output <new path>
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
  name: extract
  checkpoint: null
  rewrite: true
  rerank_beams: 3
  top_k: 40
  max_sentences: 40
  device: auto
reward:
  name: weighted
  rewards:
  - name: likelihood
  - name: salience
    opening: 0.3
    price: 0.3
    embedder: sentence-transformers/all-MiniLM-L6-v2
  - name: within_targets
    weight: 0.5
    precision: 0.5
    skip:
    - topic
    - speaker
  weights:
  - 0.5
  - 1.0
  - 4.0
  decay: 0.0
searcher:
  name: beam
  width: 16
  branching: null
  stop_early: false
budget: null
oracle: false
metrics: []
training: null
seed: 0
batch_size: 4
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
  models:
    sentence-transformers/all-MiniLM-L6-v2: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
    extractor: cb5d3023758592a5
    abstractor: ec506353a9929341
