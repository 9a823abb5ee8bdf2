"""The model of an experiment, and the priors that turn it into the InterLatent paper's baselines.

Each is the baseline's idea within our model, and not its authors' code.
"""

import math

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from gar.identify.images import ImageDecoder, ImageEncoder
from gar.identify.regimes import LabelledRegimePrior, RegimePrior
from gar.identify.settings import MethodSettings
from gar.latent.flow_encoder import FlowEncoder, FlowModel
from gar.latent.flows import LOG_ROOT_TWO_PI, ConditionalFlow
from gar.latent.interlatent import InterLatent
from gar.latent.networks import mlp
from gar.latent.observed import Observed, delayed
from gar.latent.priors import Prior, SupportPrior, TransitionPrior
from gar.latent.settings import LossWeights

LatentModel = InterLatent | FlowModel


def build_model(method: MethodSettings, input_dim: int, latent_dim: int) -> LatentModel:
    """Return an untrained model. Every method is made of the video model's parts."""
    prior = build_prior(method, input_dim, latent_dim)
    if method.encoder == "flow":
        return FlowModel(FlowEncoder(input_dim, latent_dim, method.layers, method.noise), prior)

    # Naming every weight keeps the config's beta, which infer_support would otherwise make 1.
    weights = LossWeights(**method.weights.model_dump())
    has_images = method.encoder == "cnn"
    model = InterLatent(
        input_dim,
        latent_dim,
        infer_support=method.infer_support,
        hidden_dim=method.width,
        encoder_depth=method.layers,
        # A flow's many layers are narrow, so they are no guide to the depth of its decoder.
        decoder_depth=2 if method.infer_support else max(method.layers - 1, 0),
        past=method.past,
        kinds=1,
        weights=weights,
        encoder=ImageEncoder(2 * latent_dim) if has_images else None,
        prior=prior,
        decoder=ImageDecoder(latent_dim) if has_images else None,
    )
    if isinstance(model.encoder, FlowEncoder):
        model.encoder.widths = method.noise
    return model


def build_prior(method: MethodSettings, input_dim: int, latent_dim: int) -> Prior:
    prior = method.prior
    flow_shape = (latent_dim, prior.width, prior.bends, prior.lags)
    match prior.kind:
        case "support":
            return SupportPrior(*flow_shape)
        case "transition":
            return TransitionPrior(*flow_shape)
        case "regime":
            return RegimePrior(*flow_shape, prior.regimes, prior.shared)
        case "labelled-regime":
            # An HMM cannot model whole images, so for those it reads the latents.
            hmm_inputs = None if method.encoder == "cnn" else input_dim
            return LabelledRegimePrior(*flow_shape, prior.regimes, hmm_inputs)
        case "adversarial":
            return AdversarialPrior(*flow_shape, prior.strength)
        case "auxiliary":
            return AuxiliaryPrior(latent_dim, input_dim, prior.width)
        case "slow":
            return SlowPrior(latent_dim)
        case "independent":
            return IndependentPrior()


class IndependentPrior(Prior):
    """β-VAE (Higgins et al., ICLR): z(t) ~ N(0, I) at every step, so time plays no part."""

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        return observed.total(-0.5 * z.square() - LOG_ROOT_TWO_PI)


class AuxiliaryPrior(Prior):
    """iVAE (Khemakhem et al., AISTATS 2020): independent Gaussians given an auxiliary variable.

    There is no label to serve as that variable, so it is the previous observation x(t-1).
    """

    def __init__(self, size: int, observed_size: int, width: int) -> None:
        super().__init__()
        self.flow = ConditionalFlow(observed_size, size, width, bends=0)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        was_visible = delayed(observed.visible, 1)[..., None]
        gaussian = self.flow(delayed(observed.x, 1), was_visible)
        return observed.total(gaussian.log_prob(z))


class SlowPrior(Prior):
    """SlowVAE (Klindt et al., arXiv:2007.10930): Laplace steps from a standard normal start.

    A step has the density λ/2 · exp(-λ |z(t) - z(t-1)|). Here the rate λ is learned.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_rate = nn.Parameter(torch.zeros(size))

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        distance = (z - delayed(z, 1)).abs()
        log_step = self.log_rate - math.log(2) - distance * self.log_rate.exp()
        log_start = -0.5 * z.square() - LOG_ROOT_TWO_PI
        was_visible = delayed(observed.visible, 1)[..., None]
        return observed.total(torch.where(was_visible, log_step, log_start))


class AdversarialPrior(TransitionPrior):
    """LEAP (Yao et al., ICLR 2022): the transition prior, with a discriminator on its noise ε.

    The discriminator learns to tell true noise vectors from ones whose components come from
    different samples. Its logit then estimates the total correlation of ε, which is penalised with
    the weight ``strength`` so that the components become independent.
    """

    def __init__(self, size: int, width: int, bends: int, lags: int, strength: float) -> None:
        super().__init__(size, width, bends, lags)
        self.strength = strength
        self.discriminator = mlp(size, 1, width=32, depth=2)

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor:
        noise, _ = self(z, observed).inverse(z)
        noise = noise[observed.visible]  # [S, L]

        # Rotating each column by its own offset stands for a draw from the product of marginals.
        count, size = noise.shape
        offsets = torch.arange(size) * (count // size)
        rows = (torch.arange(count)[:, None] + offsets) % count
        joint = noise.detach()
        decoupled = joint.gather(0, rows.to(noise.device))
        joint_logit = self.discriminator(joint)
        decoupled_logit = self.discriminator(decoupled)
        cross_entropy = softplus(-joint_logit) + softplus(decoupled_logit)

        frozen = {name: each.detach() for name, each in self.discriminator.named_parameters()}
        total_correlation = functional_call(self.discriminator, frozen, noise).mean()
        return cross_entropy.mean() + self.strength * total_correlation
