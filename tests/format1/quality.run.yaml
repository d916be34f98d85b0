# To repeat this run: ctrl-run 'quality.run.yaml' --output <new path>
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
backbone:
  name: huggingface
  cache: true
  cache_megabytes: 500.0
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  revision: null
  device: auto
  dtype: auto
  device_map: null
  batch_tokens: 24000
  share_prefix: true
policy:
  name: compose
  checker:
    entailment: MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli
    grammar: google-t5/t5-base
    min_support: 0.96
    min_grammar: 0.75
  drafter:
    backbone:
      name: huggingface
      cache: true
      cache_megabytes: 500.0
      model: HuggingFaceTB/SmolLM2-1.7B-Instruct
      revision: null
      device: auto
      dtype: auto
      device_map: null
      batch_tokens: 24000
      share_prefix: true
    samples: 4
    words_per_passage: 10
    temperature: 0.7
    max_drift: 2.1
    synonyms: 3
  embedder: sentence-transformers/all-MiniLM-L6-v2
  floor: 0.04
reward:
  name: sum
  rewards:
  - name: salience
    opening: 0.3
    price: 0.3
    embedder: sentence-transformers/all-MiniLM-L6-v2
  - name: readability
    unintroduced: 0.4
  - name: within_targets
    weight: 0.5
    precision: 0.5
    skip:
    - topic
    - speaker
searcher:
  name: beam
  width: 48
  branching: null
  stop_early: false
budget: null
oracle: false
metrics: []
training: null
seed: 0
batch_size: 1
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
