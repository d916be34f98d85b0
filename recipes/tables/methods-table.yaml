# ctrl-run methods-table --input macdoc.val.json limit=40 --output runs/methods
#
# The default method beside one prompt and PACO.

compare: [one-prompt, one-shot, paco, default, fast]

metrics: [mad, rouge, steering]
