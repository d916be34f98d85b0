# To repeat this run: ctrl-run 'paco.run.yaml' --output <new path>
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
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  revision: null
  device: auto
  dtype: auto
  device_map: null
  batch_tokens: 24000
  share_prefix: true
policy:
  name: revise
  backbone:
    name: huggingface
    cache: true
    cache_megabytes: 500.0
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: null
    device: auto
    dtype: auto
    device_map: null
    batch_tokens: 24000
    share_prefix: true
  prompts:
    system: ''
    first: '$document


      Summarize the text above in one paragraph. $targets'
    revise: Summarize the text again. $keep $change
    think: Think about the order in which to make these changes, and then write only
      the new summary. $change
    plan: '$change

      Plan the order in which to adjust the summary. Answer with a list of these steps:
      $names.'
    speaker_opening: $speaker said
    transcript_opening: The speakers discussed
  depth: 5
  temperature: 0.5
  top_p: 0.9
  repeat_penalty: 3.0
  source_bias: 2.0
  early_end_penalty: 4.0
  stop_at_length: true
reward:
  name: sum
  rewards:
  - name: inverse_deviation
    alpha: 1.0
    epsilon: 1.0
  - name: mean_alignment
    beta: 0.25
searcher:
  name: mcts
  width: 5
  simulations: 20
  c_init: 1.25
  c_base: 19652.0
  stop_early: true
budget: 26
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
    HuggingFaceTB/SmolLM2-360M-Instruct: a10cc1512eabd3dde888204e902eca88bddb4951
