# ctrl-run greedy --input meeting.txt targets.length=60
#
# Apply every adjustment, and continue from the best child.

extends: paco

searcher: greedy
