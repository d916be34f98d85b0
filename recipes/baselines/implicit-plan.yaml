# ctrl-run implicit-plan --input meeting.txt targets.length=60
#
# Implicit self-planning: one revision, in which the model is told to think of an order of changes.

extends: paco

policy: {name: plan_implicitly, depth: 1, refusal_check: {enabled: true}}
searcher: follow
reward: null
