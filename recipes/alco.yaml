# ctrl-run alco --input article.txt
#
# ALCO, trained on news: select sentences until the stop action, and shorten each. It chooses its own length.

policy:
  name: extract
  rewrite: true   # false only extracts

searcher: follow
batch_size: 64

sample:
  input: samples/article.txt
