# ctrl-run random-sequential --input meeting.txt targets.length=60
#
# Five chains of five revisions, each adjusting an attribute drawn at random.

extends: paco

policy: {prior_smoothing: null}
searcher: {name: sample, rollouts: 5}
