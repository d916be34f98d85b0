# ctrl-run paco-budget --input macdial.val.json limit=20 --output runs/budget --trace runs/budget
#
# PACO and its strongest baselines, each spending its whole budget. benchmarks/paco_plot.py reads every smaller
# budget from the traces.

compare: [paco, greedy, beam, joint-iterative]

budget: 64
searcher: {stop_early: false}

metrics: [mad, rouge]
