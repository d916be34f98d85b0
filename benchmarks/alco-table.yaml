# ctrl-run benchmarks/alco-table.yaml --input check.jsonl
#
# Scores the checkpoints of alco-sweep.yaml beside lead-k. Reranking is off, so that only training differs.

output: ../runs/alco-table
metrics: [{name: rouge, recall: true}, meteor, lengths, relc]

compare:
  lead-3: {extends: lead, policy: {k: 3}}
  lead-2: {extends: lead, policy: {k: 2}}
  lead-1: {extends: lead, policy: {k: 1}}
  pre-trained: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/pre-trained}}
  without-alc: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/without-alc}}
  rho-0.5: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/rho-0.5}}
  rho-1: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/rho-1}}
  rho-2: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/rho-2}}
  rho-3: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/rho-3}}
  rho-4: {extends: alco, policy: {rerank_beams: 1, checkpoint: ../runs/alco/rho-4}}
