# ctrl-run lead --input article.txt policy.k=2
#
# The first sentences of the document.

policy: {name: lead, k: 3}
searcher: follow
batch_size: 32

sample:
  input: ../samples/article.txt
