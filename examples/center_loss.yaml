# A center loss against ACE and FiADD on Latent Hatred. docs/own-objective.md has the command.
objectives:
  center: examples/losses.py:compute_center_loss
studies:
  paper:
    baselines: [ace, fiadd]
    latent: null
    typography_probes: []
    grids:
      - datasets: [latent_hatred]
        encoders: [bert]
        tasks: [three_way]
        objectives: [ace, fiadd, center]
        seed_count: 30
