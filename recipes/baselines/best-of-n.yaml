# ctrl-run best-of-n --input meeting.txt targets.length=60
#
# The greedy completion of the first prompt and 25 samples, of which the reward selects one.

extends: paco

policy: {name: resample, temperature: 0.8, refusal_check: {enabled: true}}
searcher: {name: sample, rollouts: 25}
