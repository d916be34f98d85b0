# To repeat this run: ctrl-run default.run.yaml --output <new path>
input: []
reader: null
limit: null
sample: null
output: null
writer: null
targets:
  length: 30
combine: false
attributes:
  topic:
    name: topic
    threshold: null
    model: FacebookAI/roberta-base
    layer: 10
    bertscore: false
    embedder: sentence-transformers/all-MiniLM-L6-v2
    multilingual_embedder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    least_similarity: 0.26
  speaker:
    name: speaker
    threshold: null
    model: FacebookAI/roberta-base
    layer: 10
    bertscore: false
  length:
    name: length
    tolerance: 2.0
    relative_tolerance: 0.03
backbone:
  name: huggingface
  cache: true
  cache_megabytes: 500.0
  model: HuggingFaceTB/SmolLM3-3B
  revision: null
  adapter: null
  dtype: int8
  device_map: null
  batch_tokens: 24000
  share_prefix: true
device: auto
ranker:
  name: central
  weights: null
policy:
  name: write
  candidates: 8
  temperature: 0.6
  evidence_words: 2400
  languages:
  - en
  - fr
  - es
  - de
  - it
  - pt
  whole_drafts: false
  prompts:
    whole: '<$kind>

      $document

      </$kind>


      Write a TL;DR of the $kind above: one paragraph of $words words, with its key
      points and conclusions. Use short, plain sentences. Do not describe the $kind;
      say what it says. Keep every condition, doubt and source that a claim has. Add
      nothing. $targets'
    narrow: '<$kind>

      $document

      </$kind>


      Summarize the $kind above in one paragraph of $words words. $targets Use short,
      plain, complete sentences, with the specific facts. Keep every condition, doubt
      and source that a claim has. Add nothing.'
    narrow_speech: '<$kind>

      $document

      </$kind>


      Summarize what was said above, in one paragraph of $words words. $targets Use
      indirect speech, as in ''NAME said that they ...'', with no quotation marks.
      Give the speakers'' main points and reasons in short, complete sentences, and
      stay close to their words. Keep every condition, doubt and source that a claim
      has. Add nothing.'
    answer: '<$kind>

      $document

      </$kind>


      $targets

      Give the answer in the first sentence. If it changed, give the latest. Then
      give the details and reasons that bear on it, in one paragraph of at most $words
      words. Use short, plain sentences that stay close to the $kind''s words. Keep
      every condition, doubt and source that a claim has. Add nothing.'
    revise: Write the whole summary again, with these changes. $changes Give the summary
      alone.
  forms:
  - name: minutes
    least:
      decision: 0.97
      promise: 0.9
      request: 0.2
      open: 0.9
    least_support: 0.35
    sure: 0.9
    weights: null
  - name: speakers
  - name: digest
    model: cross-encoder/nli-deberta-v3-base
    least: 0.9
  selector:
    name: passages
    narrow_words: 280
    narrow_ratio: 5.0
  fallback: null
reward:
  name: sum
  rewards:
  - name: first_choice
  - name: likelihood
  - name: entailment
    model: cross-encoder/nli-deberta-v3-base
  - name: fidelity
  - name: salience
    weight: 2.0
    opening: 0.3
    price: 0.3
  - name: readability
    weight: 0.5
    longest: 30
  - name: within_targets
    weight: 0.8
    precision: 0.8
    skip: []
checks:
- name: novelty
  least_new: 0.45
- name: support
  least: 0.5
  least_if_shortened: 0.75
  caveat: 0.7
  questions:
  - Is the claim accurate according to the text?
  - Is every part of the claim stated in the text?
searcher:
  name: beam
  width: 1
  branching: null
  stop_early: false
  retries: 2
budget: null
oracle: false
metrics: []
training: null
seed: 0
batch_size: 8
batch_words: 2000
workers: 0
record:
  format: 2
  packages:
    python: 3.14.8
    ctrlkit: 0.1.0
    torch: 2.16.0
    transformers: 5.27.1
    tokenizers: 0.23.3
    sentencex: 1.0.32
    rouge-score: 0.1.2
    bert-score: 0.3.13
  models:
    ranker.json: 9096c292153edc88
    HuggingFaceTB/SmolLM3-3B: fcdab600285a1a9288ed2b08a38e2499bb9cca79
    acts-english.safetensors: 371ae14d83f39ff4
    acts-multilingual.safetensors: 171b0e4a8d5fdedf
    cross-encoder/nli-deberta-v3-base: 6c749ce3425cd33b46d187e45b92bbf96ee12ec7
    sentence-transformers/all-MiniLM-L6-v2: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
    sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
  code:
    ctrlkit: 1cd27c2f29734e49
    ctrlkit_plugins: 128fa10aa7d421bd
  plugins: []
  outputs: {}
