"""The priors that turn the sequential VAE into the baselines of the InterLatent paper.

Each is the baseline's idea within our model, and not its authors' code. All take latents
``z [B, T, N, L]`` and return one log density per sequence, ``[B]``.
"""

import math

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from gar.identify.regimes import LabelledRegimePrior, RegimePrior
from gar.identify.settings import MethodSettings
from gar.latent.flow_encoder import FlowEncoder, FlowModel
from gar.latent.flows import LOG_ROOT_TWO_PI, ConditionalFlow
from gar.latent.interlatent import InterLatent
from gar.latent.networks import ImageDecoder, ImageEncoder, mlp
from gar.latent.observed import Observed, delayed
from gar.latent.priors import Prior, SupportPrior, TransitionPrior

DISCRIMINATOR_WIDTH = 32
"""The units in each hidden layer of LEAP's discriminator."""

DISCRIMINATOR_DEPTH = 2
"""The hidden layers of LEAP's discriminator."""


def _standard_normal_log_prob(z: Tensor) -> Tensor:
    return -0.5 * z.square() - LOG_ROOT_TWO_PI


def _previous_step_visible(observed: Observed) -> Tensor:
    """Return whether each block was visible one step earlier, ``[B, T, N, 1]``."""
    return delayed(observed.visible, 1)[..., None]


class IndependentPrior(Prior):
    """The prior of β-VAE: z(t) ~ N(0, I) at every step, so time plays no part.

    Reference:
        Higgins et al., "β-VAE: Learning Basic Visual Concepts with a Constrained Variational
        Framework", ICLR.
    """

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return Σₜ log N(z(t); 0, I) over the visible blocks, ``[B]``."""
        return observed.total(_standard_normal_log_prob(z))


class AuxiliaryPrior(Prior):
    """The prior of iVAE: independent Gaussians given an auxiliary variable.

    There is no label to serve as that variable, so it is the previous observation x(t-1).

    Reference:
        Khemakhem et al., "Variational Autoencoders and Nonlinear ICA: A Unifying Framework",
        AISTATS 2020.

    Arguments:
        size: The latent components in a block, L.
        observed_size: The observed numbers in a block, D.
        width: The hidden units of each component's network.
    """

    def __init__(self, size: int, observed_size: int, width: int) -> None:
        super().__init__()
        self.flow = ConditionalFlow(observed_size, size, width, bends=0)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return Σₜ log p(z(t) | x(t-1)) over the visible blocks, ``[B]``."""
        previous_x = delayed(observed.x, 1)
        gaussian = self.flow(previous_x, _previous_step_visible(observed))
        return observed.total(gaussian.log_prob(z))


class SlowPrior(Prior):
    """The prior of SlowVAE: each component takes Laplace steps from a standard normal start.

    A step has the density λ/2 · exp(-λ |z(t) - z(t-1)|). Here the rate λ is learned.

    Reference:
        Klindt et al., "Towards Nonlinear Disentanglement in Natural Data with Temporal Sparse
        Coding", arXiv:2007.10930.

    Arguments:
        size: The latent components in a block, L.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_rate = nn.Parameter(torch.zeros(size))

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return Σₜ log p(z(t) | z(t-1)) over the visible blocks, ``[B]``."""
        distance = (z - delayed(z, 1)).abs()
        log_step = self.log_rate - math.log(2) - distance * self.log_rate.exp()
        log_start = _standard_normal_log_prob(z)
        log_density = torch.where(_previous_step_visible(observed), log_step, log_start)
        return observed.total(log_density)


def _decouple_columns(samples: Tensor) -> Tensor:
    """Rotate each column of ``samples [S, L]`` by its own offset, so that rows mix samples.

    The result stands for a draw from the product of the columns' marginals.
    """
    count, size = samples.shape
    offsets = torch.arange(size) * (count // size)
    rows = (torch.arange(count)[:, None] + offsets) % count
    return samples.gather(0, rows.to(samples.device))


class AdversarialPrior(TransitionPrior):
    """The prior of LEAP: the transition prior, with a discriminator on its noise ε.

    The discriminator learns to tell true noise vectors from ones whose components come from
    different samples. Its logit then estimates the total correlation of ε, which is penalised so
    that the components become independent.

    Reference:
        Yao et al., "Learning Temporally Causal Latent Processes from General Temporal Data",
        ICLR 2022.

    Arguments:
        size: The latent components in a block, L.
        width: The hidden units of each component's flow.
        bends: The terms of each component's ``MonotonicTransform``.
        lags: The steps of the past that a component depends on.
        strength: The weight of the total correlation in the loss.
    """

    def __init__(self, size: int, width: int, bends: int, lags: int, strength: float) -> None:
        super().__init__(size, width, bends, lags)
        self.strength = strength
        self.discriminator = mlp(size, 1, DISCRIMINATOR_WIDTH, DISCRIMINATOR_DEPTH)

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor:
        """Return the discriminator's loss plus the weighted total correlation, as a scalar."""
        noise, _ = self(z, observed).inverse(z)
        noise = noise[observed.visible]  # [S, L]
        discriminator_loss = self._discriminator_loss(noise.detach())
        return discriminator_loss + self.strength * self._total_correlation(noise)

    def _discriminator_loss(self, noise: Tensor) -> Tensor:
        """Return the cross-entropy of telling true rows of ``noise`` from decoupled ones."""
        joint_logit = self.discriminator(noise)
        decoupled_logit = self.discriminator(_decouple_columns(noise))
        cross_entropy = softplus(-joint_logit) + softplus(decoupled_logit)
        return cross_entropy.mean()

    def _total_correlation(self, noise: Tensor) -> Tensor:
        """Return the discriminator's mean logit, with no gradient to the discriminator."""
        parameters = self.discriminator.named_parameters()
        frozen = {name: parameter.detach() for name, parameter in parameters}
        return functional_call(self.discriminator, frozen, noise).mean()


# Building the model of an experiment. Every method is made of the video model's parts.


LatentModel = InterLatent | FlowModel

FLOW_DECODER_DEPTH = 2
"""The hidden layers of the decoder beside an invertible encoder, whose many layers are narrow."""


def _build_prior(method: MethodSettings, latent_dim: int, input_dim: int) -> Prior:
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


def build_model(method: MethodSettings, input_dim: int, latent_dim: int) -> LatentModel:
    """Return an untrained model."""
    prior = _build_prior(method, latent_dim, input_dim)

    if method.encoder == "flow":
        return FlowModel(FlowEncoder(input_dim, latent_dim, method.layers, method.noise), prior)

    has_images = method.encoder == "cnn"
    decoder_depth = FLOW_DECODER_DEPTH if method.infer_support else max(method.layers - 1, 0)
    model = InterLatent(
        input_dim,
        latent_dim,
        infer_support=method.infer_support,
        hidden_dim=method.width,
        encoder_depth=method.layers,
        decoder_depth=decoder_depth,
        past=method.past,
        kinds=1,
        weights=method.weights.model_copy(update={"beta": method.weights.beta}),  # as it is shown
        encoder=ImageEncoder(2 * latent_dim) if has_images else None,
        prior=prior,
        decoder=ImageDecoder(latent_dim) if has_images else None,
    )
    if isinstance(model.encoder, FlowEncoder):
        model.encoder.widths = method.noise
    return model
