# The InterLatent paper's recipe for its Table 1, which needs a GPU.
# A line marked "paper" follows its text, and a line marked "open" is a choice that it leaves to us.
# One thing differs on purpose: the model is told which actors are occluded.
published_mca: 95.7
data:
  boxes: detected  # paper: weak supervision, so only the clips have labels
actors:
  count: 16  # open: twelve players, and room for referees and people beside the court
  frames: 10  # open: the ten frames around the key frame, as in DIN
  geometry: false  # paper: an actor is described by ResNet-18 alone
  backbone:
    name: resnet18.tv_in1k  # paper: ResNet-18. Open: the weights, which are its peers'
    mode: roi  # open: its references point to RoIAlign
    size: [720, 1280]  # open: the size of most of the dataset's frames
    grid: [2, 1]  # open: an upper and a lower half of the body
    finetune: true  # open: the methods that it compares with fine-tune their backbones
  # Open: its references point to Faster R-CNN. We use DETR, with no filter that has seen annotations.
  detector: {height: 720, rate: 25, players: everyone}
model:
  masked: true  # differs: the paper's main method is not told who is missing
  latent:
    size: 32  # open
    width: 256  # open
    prior_width: 8  # open
    isotropic: true  # paper: an isotropic Gaussian posterior
    leaky_outputs: true  # paper: Eq. 7 and Eq. 9 end in LeakyReLU
    weights:
      mean_error: true  # paper: a mean squared error
      beta: 2.0e-5  # open: 0.02 for each of the 1,024 features
      # Paper: the penalties have no weights. Open: their scale. We take each as a mean over its
      # entries, as the error is: an L1,1 norm is divided by rows x columns, and an L2,1 norm by
      # the root of its rows x its columns. As sums, they leave the latents nothing to rebuild.
      decoder: 9.8e-4  # 1,024 x 32
      transition_rows: 9.8e-4  # 32 x 32
      transition_columns: 5.5e-3
  # Paper: an MLP over the concatenated latents. Open: its size, and the actors' order (left to right).
  head: {kind: mlp, width: 256, depth: 2}
train:
  protocol: final  # paper: it trains on all 3,493 clips of train and val
  # Paper: two phases. Open: their lengths and rates. Its references point to AdamW.
  latent: {epochs: 10, batch: 32, lr: 1.0e-3}
  classifier:
    epochs: 30
    batch: 8
    accumulate: 4
    lr: 3.0e-4
    backbone_lr: 1.0e-4
    weight_decay: 0.05
  freeze_encoder: false  # open: the encoder has to follow the backbone as that learns
  jacobian: 6.9e-5  # paper: no weight either. It is a mean in the same way, over 8 x 5,120
  smoothing: 0  # paper: the labels are one-hot
  augment: {flip: false}  # paper: it names no augmentation
runtime: {workers: 8}
