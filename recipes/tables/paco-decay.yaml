# ctrl-run paco-decay --input macdial.val.json limit=20 --output runs/decay
#
# PACO's ablation of the recency decay of the weighted mean along a path.

compare:
  decay-0.5: {extends: paco-ablation}
  decay-0: {extends: paco-ablation, reward: {aggregator: {decay: 0}}}
  decay-2: {extends: paco-ablation, reward: {aggregator: {decay: 2}}}

metrics: [mad, alignment, rouge]
