# ctrl-run beam --input meeting.txt targets.length=60
#
# Apply the two adjustments with the highest priors to the best two summaries of each level.

extends: paco

searcher: {name: beam, width: 2, branching: 2}
