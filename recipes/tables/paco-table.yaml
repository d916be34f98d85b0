# ctrl-run paco-table --input macdial.val.json limit=20 --output runs/paco
#
# PACO beside its baselines.

compare: [paco, one-shot, implicit-plan, explicit-plan, joint-iterative, random-sequential, best-of-n, greedy, beam]

metrics: [mad, alignment, rouge]
