# docs/configuration.md describes every key. Use no YAML merge keys: DVC reorders them.
study: paper
skip: [] # encoders to start no jobs for, such as [hatebert]
max_seeds: null # use only the first seeds of each grid; 3 gives a quick run

data:
  validation: 0.1 # fractions of each class; a dataset's official splits take precedence
  test: 0.2
  own: {} # your own files: see docs/configuration.md

encoding:
  pooling: cls # or mean
  max_length: 90 # tokens
  shards: null # jobs for each dataset; null is one for each 10 MB of your own file

# The same for every objective, so that none is tuned more than another.
training:
  alpha: 1.0 # the margin
  beta: 0.5 # the weight of cross-entropy; 0 predicts by subclusters
  gamma: 2.0 # the focal exponent
  class_weighted: false # weight the cluster loss by class too (alpha-ADD)
  subclusters: 3 # K, in each class
  neighbours: 2 # M, the impostor subclusters in each step
  draws: 48 # D, the points from each subcluster
  random_epochs: 2 # after these, the seed subcluster is the one with the highest loss
  seed_on_implied: false # seed only on subclusters that have implied texts
  balance_subclusters: false # average the cluster loss over subclusters, not over points
  spread: implied # the form of s2~: implied, posts or posts_detached (docs/method.md)
  pool_spread: false # one s2~ for all drawn subclusters
  temperature: 0.3 # of the contrastive baselines
  class_weight_power: null # p, for class weights count^-p; null is 1 - the class's frequency
  hidden: 128
  standardise: true
  input_dropout: 0.2
  hidden_dropout: 0.3
  learning_rate: 0.001
  weight_decay: 0.1
  one_cycle: false
  final_div_factor: 10000 # of the one-cycle schedule
  cycle_momentum: false
  batch_size: 256 # null trains on full batches
  majority: null # an epoch takes at most this many rows of the largest class for each other row
  epochs: 30
  patience: 6 # early stopping, in epochs without improvement; null disables it
  averaged_epochs: 1 # score and save a running mean of the weights over this many epochs

objectives: {} # your own losses, such as {center: "losses.py:compute_center_loss"}

# Named overrides of the main runs.
variants:
  class_weights_0.5: { training: { class_weight_power: 0.5 } }
  class_weights_0.75: { training: { class_weight_power: 0.75 } }
  normalized: {} # keeps a normalized dataset out of the main tables
  soft_labels: { soft_labels: true }
  replication: {} # the main runs on other seeds
  gamma_0: { training: { gamma: 0 } }
  gamma_1: { training: { gamma: 1 } }
  gamma_3: { training: { gamma: 3 } }
  gamma_5: { training: { gamma: 5 } }
  beta_0.25: { training: { beta: 0.25 } }
  beta_0.75: { training: { beta: 0.75 } }
  k_2: { training: { subclusters: 2 } }
  k_5: { training: { subclusters: 5 } }
  m_1: { training: { neighbours: 1 } }
  m_4: { training: { neighbours: 4 } }
  spread_posts: { training: { spread: posts } }
  spread_posts_detached: { training: { spread: posts_detached } }
  seed_on_implicit: { training: { seed_on_implied: true } }
  shuffled_implied: { implied: shuffled }
  random_implied: { implied: random }
  clusters_only: { training: { beta: 0 } }
  scratch: { training: { beta: 0, learning_rate: 0.005, input_dropout: 0 } }
  scratch_alpha: { training: { beta: 0, learning_rate: 0.005, input_dropout: 0, class_weighted: true } }

  # Three settings for each objective in the comparison with the contrastive baselines.
  beta_0.5: { training: { beta: 0.5 } }
  rate_0.0003: { training: { learning_rate: 0.0003 } }
  rate_0.001: { training: { learning_rate: 0.001 } }
  rate_0.003: { training: { learning_rate: 0.003 } }
  baseline: {}
  # Detectors, from the named recipes of docs/detector.md.
  rank_16: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.1 } }
  rank_16_slow: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.05 } }
  rank_16_fast: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.25 } }
  full_rank: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.1, rank: null } }
  cls_pooling: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.1, pooling: cls } }
  layers_5_to_8: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.1, pooling: cls, depth: 8 } }
  weights_0.5: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.1, class_weight_power: 0.5, majority: null } }
  averaged: { recipe: tuned, rows: 4000, training: { encoder_rate: 0.1, averaged_epochs: 2 } }
  implied_posts: { recipe: tuned, rows: 4000, implied_posts: true, training: { encoder_rate: 0.1 } }
  epochs_2: { recipe: tuned, rows: 2500, training: { tuned: 2, encoder_rate: 0.1, ngrams: false, epochs: 2 } }
  epochs_4: { recipe: tuned, rows: 2500, training: { tuned: 2, encoder_rate: 0.1, ngrams: false, epochs: 4 } }
  tuned_briefly: { recipe: tuned, training: { tuned: 1, epochs: 2 } }

# A grid runs every combination of its lists. Unless it says otherwise, that is each task of a
# dataset, the objectives [ace, add, add_foc, fiadd], the variant main and the seeds [1, 4, 7].
# seed_count continues that series.
studies:
  paper:
    title: FiADD, reproduced
    compare_with_paper: true
    latent: bert # the encoder whose latent space is studied
    typography_probes: [latent_hatred, latent_hatred_normalized, impgab, abuseval]
    grids:
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [bert, hatebert]
        seed_count: 30
      - datasets: [sarcasm, irony, stance]
        encoders: [bert, xlmr]
        seed_count: 30
      # The controls.
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [ace, fiadd]
        variants: [class_weights_0.5, class_weights_0.75]
        seed_count: 30
      - datasets: [latent_hatred_normalized]
        encoders: [bert]
        tasks: [three_way]
        objectives: [ace, fiadd]
        variants: [normalized]
        seed_count: 30
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [fiadd]
        variants: [shuffled_implied, random_implied]
        seed_count: 30
      - datasets: [latent_hatred]
        encoders: [bert]
        tasks: [three_way]
        objectives: [ace, fiadd]
        variants: [replication]
        seeds: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115,
          116, 117, 118, 119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130]
      # Sweeps and ablations. Those that no claim of the paper rests on have three seeds.
      - datasets: [latent_hatred]
        encoders: [bert]
        tasks: [three_way]
        objectives: [fiadd]
        variants: [gamma_0, gamma_1, gamma_3, gamma_5]
        seed_count: 30
      - datasets: [impgab, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [fiadd]
        variants: [gamma_0, gamma_1, gamma_3, gamma_5]
        seed_count: 12
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [fiadd]
        variants: [beta_0.25, beta_0.75, k_2, k_5, m_1, m_4, spread_posts, spread_posts_detached,
          seed_on_implicit]
      - datasets: [latent_hatred, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [add_foc]
        variants: [clusters_only]
        seed_count: 12
      - datasets: [impgab]
        encoders: [bert]
        tasks: [three_way]
        objectives: [add_foc]
        variants: [clusters_only]
        seed_count: 30
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [lstm]
        tasks: [two_way]
        objectives: [add, add_foc]
        variants: [scratch]
        seed_count: 8
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [lstm]
        tasks: [two_way]
        objectives: [add]
        variants: [scratch_alpha]
        seed_count: 8

  replica:
    title: FiADD under its authors' protocol
    choose_on: test # optimistic on purpose, to compare with the published figures
    training:
      epochs: 5000
      patience: null
      batch_size: null
      one_cycle: true
      final_div_factor: 100000
      cycle_momentum: true
      draws: 500
      random_epochs: 50
      balance_subclusters: true
      spread: posts
      pool_spread: true
      standardise: false
      input_dropout: 0
      hidden_dropout: 0
      weight_decay: 0
    grids:
      # One of the paper's 36 set-ups. docs/method.md lists the others.
      - datasets: [abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [ace, add_foc, fiadd]
        seeds: [1]

  best:
    title: The recommended detector, and FiADD against its baselines
    recipe: tuned
    transfer_seeds: [1] # These are also tested on the other datasets and on HateCheck.
    typography: [latent_hatred] # Its capitals and commas leak the labels: docs/data.md.
    trials: { datasets: [irony, stance, popquorn], rows: [null, 700] }
    grids:
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [mpnet]
        objectives: [ace]
      # The selection of the recipe, on validation data.
      - datasets: [latent_hatred]
        encoders: [roberta]
        objectives: [ace]
        variants: [full_rank, rank_16, rank_16_slow, rank_16_fast, cls_pooling, layers_5_to_8]
        seeds: [1]
        test: false
      - datasets: [latent_hatred, abuseval]
        encoders: [roberta, mpnet]
        objectives: [ace]
        variants: [rank_16]
        seeds: [1]
        test: false
      - datasets: [latent_hatred]
        encoders: [mpnet]
        objectives: [ace]
        variants: [weights_0.5, averaged, implied_posts]
        seeds: [1]
        test: false
      - datasets: [edos]
        encoders: [roberta]
        objectives: [ace]
        variants: [rank_16_slow, weights_0.5]
        seeds: [1]
        test: false
      - contest: fine-tuned
        datasets: [latent_hatred]
        encoders: [minilm]
        tasks: [three_way]
        objectives: [ace, fiadd, supcon, impcon, sharedcon]
        variants: [epochs_2, epochs_4]
      - datasets: [latent_hatred, impgab, abuseval]
        encoders: [tfidf]
        objectives: [ace]
        variants: [baseline]
      - contest: frozen
        datasets: [latent_hatred, impgab, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [ace]
        variants: [rate_0.0003, rate_0.001, rate_0.003]
      - contest: frozen
        datasets: [latent_hatred, impgab, abuseval]
        encoders: [bert]
        tasks: [three_way]
        objectives: [fiadd, supcon, impcon, sharedcon]
        variants: [beta_0.25, beta_0.5, beta_0.75]

  detector:
    title: The ready detector
    detector:
      datasets: [latent_hatred, mhs_5000, hatemoji, edos, convabuse]
      # Each is small enough to predict about twice as fast as the peer, or faster.
      candidates:
        roberta: { encoder: roberta, depth: 8, tuned: 4, rank: null, encoder_rate: 0.1 }
        mpnet: { encoder: mpnet, depth: 8, tuned: 4, rank: null, encoder_rate: 0.1 }
        minilm: { encoder: sentence-transformers/all-MiniLM-L12-v2, tuned: 8, rank: null, encoder_rate: 0.2 }
        mpnet_7: { encoder: mpnet, depth: 7 }
        mpnet_7_relabeled: { encoder: mpnet, depth: 7, relabel_quantile: 0.95 }
        minilm_relabeled: { encoder: sentence-transformers/all-MiniLM-L12-v2, tuned: 8, relabel_quantile: 0.95 }
      selection: { rows: 600, mentions: 600, training: { epochs: 1, batch_size: 16, encoder_rate: 0.1 } }
      final: { rows: 6000, mentions: 7000 }
      tests: [impgab, abuseval, hatecheck] # never trained or selected on
      peer: unitary/toxic-bert # Detoxify's original model
      definition: >-
        The class hate is the union of what its training datasets flag: explicit or implicit attacks
        on people for their group identity, sexism, and abuse aimed at the addressee. That is wider
        than hate speech in the legal sense. It is not a general abuse or toxicity classifier: it
        flags many personal insults and some harmless swearing, but misses most targeted abuse in tweets.

  diagnosis:
    diagnosis:
      ratings: mhs_5000 # 5,000 fixed rows of Measuring Hate Speech; mhs is all 135,556
      threshold: 0.5 # a comment is hateful above this hate_speech_score
      encoder: mpnet # of the probe, unless `embeddings` names a file of precomputed vectors
      embeddings: null # required for the paper's NV-Embed-v2: see docs/diagnosis.md
      word_encoder: minilm # gives the word vectors, unless `vectors` and `transform` name files
      focus:
        black:
          title: black
          words: [black]
          formula: target_race_black + annotator_race_black
        women:
          title: woman, women
          words: [woman, women]
          formula: target_gender_women + annotator_gender_women
        anti_black_slur:
          title: the anti-Black slur
          words: ["@anti_black_slur"]
          formula: target_race_black + annotator_gender_women
        anti_asian_slurs:
          title: anti-Asian slurs
          words: ["@anti_asian_slurs"]
          formula: target_race_asian + annotator_gender_women
          ratio: false
      simulate_on: women
      traits:
        ratings:
          - { formula: annotator_gender_women }
          - { formula: annotator_gender_women, only: target_gender_women }
          - { formula: annotator_race_black }
          - { formula: annotator_race_black, only: target_race_black }
          - { formula: annotator_ideology }
        popquorn:
          - { formula: gender }
          - { formula: race }
          - { formula: age }

  annotators:
    title: Annotator agreement, and training on soft labels
    training: { class_weight_power: 0 } # Class weights would distort the probabilities.
    agreement:
      convabuse: { level: ordinal }
      popquorn: { level: ordinal, group: gender }
    grids:
      - { datasets: [convabuse], encoders: [bert], objectives: [ace], variants: [main, soft_labels], seed_count: 10 }

  subset:
    title: FiADD on a few hundred real posts
    data_folder: data/subset
    posts_per_class: 50
    training: { batch_size: 32, epochs: 10, draws: 16 }
    grids:
      - datasets: [latent_hatred, impgab, abuseval, sarcasm, irony, stance]
        encoders: [bert]
        seeds: [1]

  sample:
    title: FiADD on the bundled sample
    data_folder: data/sample
    latent: minilm
    training: { batch_size: 32, epochs: 10, draws: 16 }
    grids:
      - datasets: [sample]
        encoders: [minilm]
      - datasets: [sample]
        encoders: [minilm]
        tasks: [three_way]
        objectives: [fiadd]
        variants: [gamma_0, gamma_5, spread_posts, shuffled_implied, random_implied]
      - datasets: [sample]
        encoders: [minilm]
        tasks: [three_way]
        objectives: [add_foc]
        variants: [clusters_only]
      - datasets: [sample]
        encoders: [lstm]
        tasks: [two_way]
        objectives: [add, add_foc]
        variants: [scratch]
        seeds: [1]
      - datasets: [sample]
        encoders: [minilm]
        tasks: [three_way]
        objectives: [ace, fiadd, supcon, impcon, sharedcon]
        variants: [tuned_briefly]
        seeds: [1]
        contest: fine-tuned
      - { datasets: [sample], encoders: [tfidf], objectives: [ace], variants: [baseline], seeds: [1] }
    trials: { datasets: [sample], encoder: minilm, baseline: minilm }
    diagnosis:
      ratings: sample
      dimensions: 16
      draws: 199
      trials: 50
      focus:
        creatures:
          title: the invented creatures
          words: [glimmocks, tinkerlings, vorlings, fenwumps, drabbits, snorvels]
          formula: hateful + annotator_strict
      simulate_on: creatures
      traits:
        ratings: [{ formula: annotator_strict }, { formula: annotator_early_riser }]
