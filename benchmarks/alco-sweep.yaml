# ctrl-run benchmarks/alco-sweep.yaml --input train.jsonl training.validation=tune.jsonl
#
# Trains ALCO with five values of rho, and without ALC. They share pre-training and cached rewrites.

extends: alco-train
output: ../runs/alco

training:
  work: ../runs/alco/work

compare:
  pre-trained:
    training: {a2c: {schedule: {steps: 0}}}
  without-alc:
    reward: {rewards: {per_sentence: {reward: {name: product, rewards: [sem, rouge_l]}}}}
  rho-0.5:
    reward: {rewards: {per_sentence: {reward: {rewards: {alc: {rho: 0.5}}}}}}
  rho-1:
    reward: {rewards: {per_sentence: {reward: {rewards: {alc: {rho: 1}}}}}}
  rho-2:
    reward: {rewards: {per_sentence: {reward: {rewards: {alc: {rho: 2}}}}}}
  rho-3:
    reward: {rewards: {per_sentence: {reward: {rewards: {alc: {rho: 3}}}}}}
  rho-4:
    reward: {rewards: {per_sentence: {reward: {rewards: {alc: {rho: 4}}}}}}
