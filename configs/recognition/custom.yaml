# Your own clips, of any sport: everyone detected is an actor, described by a frozen backbone on crops.
extends: volleyball-crops
data:
  mirror: []  # such as [[home_attack, away_attack]]: labels that swap when the picture is flipped
actors:
  count: 16
  frames: 5
  stride: 5
  detector: {height: 540, rate: 5}
model:
  latent: {width: 128}
  head: {width: 64}
train:
  latent: {epochs: 20, batch: 16}
  classifier: {epochs: 60, batch: 16}
