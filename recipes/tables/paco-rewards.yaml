# ctrl-run paco-rewards --input macdial.val.json limit=20 --output runs/rewards
#
# PACO's ablation of the value that guides the search. The local reward selects the result in all three.

compare:
  local: {extends: paco-ablation}
  heuristic: {extends: paco-ablation, reward: {reward: heuristic}}
  both:
    extends: paco-ablation
    reward:
      reward: {rewards: [inverse_deviation, {name: mean_alignment, beta: 0.25}, heuristic]}

metrics: [mad, alignment, rouge]
