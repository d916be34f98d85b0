# ctrl-run paco-aggregators --input macdial.val.json limit=20 --output runs/aggregators
#
# PACO's ablation of how the local rewards along a path combine into a leaf's value.

compare:
  weighted: {extends: paco-ablation}
  geometric: {extends: paco-ablation, reward: {aggregator: geometric}}
  min: {extends: paco-ablation, reward: {aggregator: min}}

# geometric and min need scores from 0 to 1, so the local reward and the exploration constant are both divided by 5.
reward:
  reward: {name: weighted, rewards: [inverse_deviation, mean_alignment], weights: [1, 4]}
searcher: {c_init: 0.25}

metrics: [mad, alignment, rouge]
