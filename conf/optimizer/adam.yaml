_target_: torch.optim.Adam
lr: 0.04
betas: [0.3, 0.99]
