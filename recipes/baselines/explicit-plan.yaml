# ctrl-run explicit-plan --input meeting.txt targets.length=60
#
# Explicit self-planning: the model lists the attributes to adjust, and the list is followed.

extends: paco

policy: {name: plan_explicitly, refusal_check: {enabled: true}}
searcher: follow
reward: null
