# ctrl-run quality --input report.txt targets.length=60 targets.topic=budget
#
# The default method with a wider search.

extends: default

searcher: {width: 3, retries: 3}
