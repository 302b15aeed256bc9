# One small study that reaches every stage. The test supplies ./encoder, the CSV files and review.xlsx.
study: golden
data:
  own:
    own:
      { path: posts.csv, text: text, label: label, implied: implied, labels: [none, explicit, implicit] }
    rated:
      { path: ratings.csv, text: text, label: label, item: id, annotator: annotator, labels: [none, explicit, implicit], merged: hate }
training: { batch_size: 32, epochs: 4, draws: 16, hidden: 16, patience: null }
variants:
  shuffled_implied: { implied: shuffled }
  spread_posts: { training: { spread: posts, batch_size: null, one_cycle: true, input_dropout: 0 } }
  scratch: { training: { beta: 0, learning_rate: 0.005, input_dropout: 0, class_weighted: true } }
  authors:
    training: { one_cycle: true, cycle_momentum: true, final_div_factor: 100000, pool_spread: true, balance_subclusters: true }
  averaged: { training: { averaged_epochs: 2, class_weight_power: 0.5 } }
  soft_labels: { soft_labels: true }
  baseline: {}
  frozen: { recipe: frozen, rows: 120, implied_posts: true, training: { epochs: 3 } }
  low_rank: { recipe: tuned, rows: 120, training: { tuned: 1 } }
studies:
  golden:
    latent: ./encoder
    typography_probes: [sample]
    agreement: { rated: { group: annotator } }
    grids:
      - { datasets: [rated], encoders: [./encoder], tasks: [two_way], objectives: [ace], variants: [soft_labels], seeds: [1] }
      - { datasets: [sample], encoders: [./encoder], tasks: [three_way], objectives: [ace, fiadd], seeds: [1, 4] }
      - { datasets: [sample], encoders: [./encoder], tasks: [three_way], objectives: [fiadd], variants: [shuffled_implied, spread_posts, authors, averaged], seeds: [1] }
      - { datasets: [own], encoders: [./encoder], objectives: [add, supcon, impcon, sharedcon], seeds: [1] }
      - { datasets: [sample], encoders: [lstm], tasks: [two_way], objectives: [add_foc], variants: [scratch], seeds: [1] }
      - { datasets: [sample], encoders: [tfidf], tasks: [two_way], objectives: [ace], variants: [baseline], seeds: [1] }
    diagnosis:
      ratings: sample
      encoder: ./encoder
      word_encoder: minilm
      dimensions: 8
      draws: 19
      trials: 5
      focus:
        creatures:
          title: the invented creatures
          words: [glimmocks, tinkerlings, vorlings, fenwumps, drabbits, snorvels]
          formula: hateful + annotator_strict
      review: review.xlsx
      simulate_on: creatures
      traits:
        ratings: [{ formula: annotator_strict }]
  detectors:
    recipe: tuned
    training: { tuned: 1, epochs: 2, rank: null, encoder_rate: 0.1 }
    typography: [sample]
    trials: { datasets: [sample], encoder: ./encoder, baseline: ./encoder }
    grids:
      - { datasets: [sample], encoders: [./encoder], objectives: [fiadd], variants: [main, frozen], seeds: [1] }
      - { datasets: [sample], encoders: [./encoder], objectives: [ace], variants: [low_rank], seeds: [1], test: false }
  ready:
    detector:
      datasets: [sample, rated]
      candidates: { tiny: { encoder: ./encoder, tuned: 1, rank: null, encoder_rate: 0.1 } }
      selection: { rows: 60, training: { epochs: 1 } }
      final: { rows: 100, mentions: 200 }
      tests: [own]
      peer: ./peer
      max_bytes: 90000
