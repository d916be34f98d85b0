# ctrl-run paco-heuristic --input meeting.txt targets.length=60
#
# The paper's ablation: the search is guided by the model's probability that the targets can still be met.

extends: paco-paper

reward: {reward: heuristic}
