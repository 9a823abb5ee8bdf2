"""InterLatent: a sequential variational autoencoder whose latents may go missing."""

import math
import warnings
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gar.core.noise import Noise
from gar.latent.flow_encoder import FlowEncoder
from gar.latent.networks import GaussianEncoder, mlp, outputs_and_column_norms
from gar.latent.observed import Observed, zero_missing
from gar.latent.priors import Prior, SupportPrior, TransitionPrior
from gar.latent.settings import LossWeights

# The terms of InterLatent's objective, Eq. 10, and their weights.


MIN_SQUARED_ERROR = 1e-12
"""Keeps the likelihood of a perfect reconstruction finite."""


class Loss(NamedTuple):
    """Eq. 10 and its unweighted terms. Each is a scalar, and a mean over the visible blocks.

    A penalty whose weight is zero is not computed, and is given as zero.

    Attributes:
        total: The weighted sum, which is what to minimise.
        reconstruction: The squared error of the decoded observations.
        kl: The KL divergence from the posterior to the prior, estimated from one sample.
        decoder: |J_g|₂,₁, the norm of the decoder's Jacobian.
        transition_rows: |J_f|₁,₁, a norm of the transition's Jacobian.
        transition_columns: |J_f|₂,₁, another norm of it.

    Example:
        >>> import torch
        >>> from gar import InterLatent
        >>> loss = InterLatent(input_dim=6, latent_dim=2).loss(torch.randn(4, 9, 3, 6))
        >>> list(loss._asdict())
        ['total', 'reconstruction', 'kl', 'decoder', 'transition_rows', 'transition_columns']
    """

    total: Tensor
    reconstruction: Tensor
    kl: Tensor
    decoder: Tensor
    transition_rows: Tensor
    transition_columns: Tensor


def logged_terms(loss: Loss, weights: LossWeights) -> dict[str, Tensor]:
    """Return the terms that were computed, under the names that a run's log gives them."""
    terms = {"loss": loss.total, "reconstruction": loss.reconstruction}
    if weights.decoder:
        terms["decoder"] = loss.decoder
    if weights.transition_rows or weights.transition_columns:
        terms["transition_rows"] = loss.transition_rows
        terms["transition_columns"] = loss.transition_columns
    terms["kl"] = loss.kl
    return terms


def negative_elbo(reconstruction: float, kl: float, input_dim: int) -> float:
    """Return a bound on the negative log-likelihood of a block, from two terms of a ``Loss``.

    It takes β = 1 and the Gaussian noise that fits best, so it can compare models that were
    trained with different weights.
    """
    squared_error = max(reconstruction, MIN_SQUARED_ERROR)
    log_normaliser = math.log(2 * math.pi * squared_error / input_dim)
    return input_dim / 2 * (1 + log_normaliser) + kl


FLOW_LAYERS = 8
"""The default depth of the invertible encoder, whose layers are only L units wide."""

LARGEST_FEATURE_SIZE = 5
"""With features of a larger root mean square, their squared error drowns the support's prior."""


def _check_at_least(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if size < least:
            raise ValueError(f"{name} must be at least {least}, not {size}.")


def _check_invertible(input_dim: int, latent_dim: int, changes_encoder: bool) -> None:
    if latent_dim > input_dim:
        raise ValueError(f"infer_support needs a latent_dim of at most input_dim, {input_dim}.")
    if changes_encoder:
        raise ValueError("infer_support has its own encoder. Drop encoder, past and isotropic.")


def _standard_deviations(z: Tensor, visible: Tensor) -> Tensor | None:
    """Return each component's over the visible actors, ``[L]``. It takes two actors to have any."""
    samples = z[visible]
    if len(samples) < 2:
        return None
    return samples.std(0)


class InterLatent(nn.Module):
    """Learns the latents z of sequences x in which any actor may be missing at any step.

    An encoder gives q(z(t) | x(t)), a prior gives p(z(t) | z(t-1)), and a decoder g rebuilds x(t)
    from z(t). All actors share their weights, so one model takes any number of steps T and of
    actors N. A missing actor adds nothing to the loss, takes nothing from the step before, and
    gives nothing to the step after.

    With ``infer_support``, the model also finds out which single latents are active. That is not in
    the paper. The prior then has an on-off Markov chain for each latent, and the encoder is an
    invertible network that starts from linear ICA. See ``start_from`` and ``support``.

    Reference:
        Li, Zheng, Chen, Zhang and Huang, "Identification of Intermittent Temporal Latent Process",
        ICLR 2025.

    Arguments:
        input_dim: The features of one actor, D.
        latent_dim: The latent components of one actor, L.
        infer_support: Whether to infer the active latents. It needs L ≤ D, and the encoder then
            reads the L principal components of x.
        hidden_dim: The units in each hidden layer of the encoder and the decoder.
        encoder_depth: The encoder's hidden layers. The default is 1, or 8 with ``infer_support``.
        decoder_depth: The hidden layers of the decoder.
        prior_dim: The hidden units of each component's flow in the prior.
        bends: The learned bends in each component's noise. With none, the noise is Gaussian.
        past: How many earlier steps the encoder also sees, as in CaRiNG.
        kinds: How many kinds of actor ``kind`` can name, such as players, a ball and a scene.
        isotropic: Whether the posterior has one scale for all the components of an actor.
        leaky_outputs: Whether the encoder and the decoder end in LeakyReLU, or else are linear.
        weights: The weights of the terms of the loss. Those that you do not name keep their
            defaults, and with ``infer_support`` that of ``beta`` is 1.
        encoder: Replaces the MLP from ``[..., D * (past + 1)]`` to means and scales ``[..., 2L]``.
        prior: A ``Prior`` that replaces the ``TransitionPrior`` and its two penalties.
        decoder: Replaces the MLP from ``[..., L]`` to ``[..., D]``. Networks of your own are not
            told the actors' kinds.

    Example:
        >>> model = InterLatent(input_dim=64, latent_dim=8)
        >>> x = torch.randn(2, 10, 12, 64)  # 2 clips of 10 steps with 12 actors
        >>> visible = torch.rand(2, 10, 12) > 0.2
        >>> model.loss(x, visible).total.backward()
        >>> model.encode(x, visible).shape
        torch.Size([2, 10, 12, 8])
    """

    def __init__(
        self,
        input_dim: int,
        latent_dim: int,
        *,
        infer_support: bool = False,
        hidden_dim: int = 128,
        encoder_depth: int | None = None,
        decoder_depth: int = 1,
        prior_dim: int = 16,
        bends: int = 2,
        past: int = 0,
        kinds: int = 3,
        isotropic: bool = False,
        leaky_outputs: bool = False,
        weights: LossWeights | None = None,
        encoder: nn.Module | None = None,
        prior: Prior | None = None,
        decoder: nn.Module | None = None,
    ) -> None:
        super().__init__()
        _check_at_least(1, input_dim=input_dim, latent_dim=latent_dim, kinds=kinds)
        _check_at_least(0, bends=bends, past=past)
        if weights is None:
            weights = LossWeights()
        if not isinstance(weights, LossWeights):
            raise TypeError("weights must be a gar.LossWeights, such as LossWeights(beta=0.1).")
        if prior is not None and not isinstance(prior, Prior):
            raise TypeError("prior must be an instance of a subclass of gar.Prior.")
        if infer_support:
            changes_encoder = past > 0 or isotropic or encoder is not None
            _check_invertible(input_dim, latent_dim, changes_encoder)
            if "beta" not in weights.model_fields_set:  # The encoder loses nothing.
                weights = weights.model_copy(update={"beta": 1.0})

        self.input_dim = input_dim
        self.latent_dim = latent_dim
        self.kinds = kinds
        self.weights = weights

        kind_dim = kinds - 1
        self.encoder: GaussianEncoder | FlowEncoder
        if infer_support:
            depth = FLOW_LAYERS if encoder_depth is None else encoder_depth
            self.encoder = FlowEncoder(input_dim, latent_dim, depth)
        elif encoder is None:
            depth = 1 if encoder_depth is None else encoder_depth
            encoder_inputs = input_dim * (past + 1) + kind_dim
            network = mlp(encoder_inputs, 2 * latent_dim, hidden_dim, depth, leaky_outputs)
            self.encoder = GaussianEncoder(network, past, kinds, isotropic)
        else:
            self.encoder = GaussianEncoder(encoder, past, isotropic=isotropic)

        if prior is None:
            prior_class = SupportPrior if infer_support else TransitionPrior
            prior = prior_class(latent_dim, prior_dim, bends, neighbours=True, kinds=kinds)
        self.prior = prior

        self._decoder_kinds = kinds if decoder is None else 1
        if decoder is None:
            decoder_inputs = latent_dim + kind_dim
            decoder = mlp(decoder_inputs, input_dim, hidden_dim, decoder_depth, leaky_outputs)
        self.decoder = decoder

    def forward(
        self, x: Tensor, visible: Tensor | None = None, kind: Tensor | None = None
    ) -> Tensor:
        """The same as ``encode``."""
        return self.encode(x, visible, kind)

    def encode(
        self, x: Tensor, visible: Tensor | None = None, kind: Tensor | None = None
    ) -> Tensor:
        """Return the posterior mean of z, ``[B, T, N, L]``, which is zero for a missing actor.

        Arguments:
            x: The actors' features, ``[B, T, N, D]``. A missing actor's may be anything, even NaN.
                They are converted to the model's dtype.
            visible: ``[B, T, N]`` of any dtype, zero where an actor is missing. By default, an
                actor is missing where its features are not finite.
            kind: Each actor's kind, ``[N]``, counted from 0. By default, all are of kind 0.
        """
        observed = self._observe(x, visible, kind)
        return self.encoder.encode(observed)

    def start_from(self, x: Tensor, visible: Tensor | None = None, *, seed: int = 0) -> None:
        """Start a model with ``infer_support`` from the independent components of ``x``.

        Call it once before training, with a few thousand steps or more. Otherwise the model starts
        from the first batch that it sees.

        Arguments:
            x: As in ``encode``. Each feature should have a mean near 0 and a spread near 1.
            visible: As in ``encode``.
            seed: The seed of FastICA.
        """
        if not isinstance(self.encoder, FlowEncoder):
            raise TypeError("Only a model with infer_support=True starts from ICA.")
        observed = self._observe(x, visible, kind=None)
        self.encoder.start_from(observed, seed)

        size = observed.x[observed.visible].square().mean().sqrt()
        if size > LARGEST_FEATURE_SIZE:
            cause = f"x has a typical size of {size:.3g}, at which the support is found poorly."
            warnings.warn(f"{cause} Standardise each feature first.", stacklevel=2)

    def support(
        self, x: Tensor, visible: Tensor | None = None, kind: Tensor | None = None
    ) -> Tensor:
        """Return the probability that each latent is active, ``[B, T, N, L]``.

        It is zero for a missing actor. The arguments are those of ``encode``.

        Example:
            >>> model = InterLatent(input_dim=5, latent_dim=3, infer_support=True)
            >>> x = torch.rand(40, 9, 1, 5)
            >>> model.start_from(x)
            >>> model.loss(x, progress=0.0).total.backward()
            >>> model.support(x).shape
            torch.Size([40, 9, 1, 3])
        """
        if not isinstance(self.prior, SupportPrior):
            raise TypeError("A support needs infer_support=True, and no prior of your own.")
        observed = self._observe(x, visible, kind)
        return self.prior.activity(self.encoder.encode(observed), observed)

    def decode(
        self, z: Tensor, visible: Tensor | None = None, kind: Tensor | None = None
    ) -> Tensor:
        """Return the rebuilt features g(z), ``[B, T, N, D]``, which are zero for a missing actor.

        Arguments:
            z: The latents, ``[B, T, N, L]``.
            visible: As in ``encode``. Pass it, since the zeros that ``encode`` gives a missing
                actor are otherwise decoded like any latents.
            kind: As in ``encode``.
        """
        observed = Observed.of(z, visible, kind, name="z")
        if z.shape[-1] != self.latent_dim:
            raise ValueError(f"z has {z.shape[-1]} latents, but latent_dim is {self.latent_dim}.")
        self._check_kind(kind)

        observed.x = self._in_own_dtype(observed.x)
        inputs = observed.with_kind(observed.x, self._decoder_kinds)
        return zero_missing(self.decoder(inputs), observed.visible)

    def carry_forward(
        self, z: Tensor, visible: Tensor, kind: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Give each actor who has gone missing the latents that the prior predicts for them.

        This is not in the paper, where a missing actor has no latents.

        Arguments:
            z: The result of ``encode``, ``[B, T, N, L]``.
            visible: As in ``encode``.
            kind: As in ``encode``.

        Returns:
            The latents, and ``[B, T, N]``, which is true from an actor's first visible step on.
        """
        transition = self._transition_prior()
        if transition is None:
            raise TypeError("Only the default prior can carry latents forward.")
        self._check_kind(kind)
        return transition.carry_forward(Observed.of(z, visible, kind, name="z"))

    def loss(
        self,
        x: Tensor,
        visible: Tensor | None = None,
        kind: Tensor | None = None,
        *,
        support: Tensor | None = None,
        generator: torch.Generator | Noise | None = None,
        progress: float = 1.0,
    ) -> Loss:
        """Return Eq. 10, ‖x - g(z)‖² + β KL + λ |J_g|₂,₁ + λ' |J_f|₁,₁ + λ'' |J_f|₂,₁.

        Arguments:
            x: As in ``encode``.
            visible: As in ``encode``.
            kind: As in ``encode``.
            support: Which single components are active, ``[B, T, N, L]``, if that is known.
            generator: The source of random numbers. The default is torch's own.
            progress: The share of training that is done, from 0 to 1. With ``infer_support``, the
                posterior narrows as it grows, which helps training past poor optima.
        """
        observed = self._observe(x, visible, kind, support)
        noise = generator if isinstance(generator, Noise) else Noise(generator=generator)
        weights = self.weights

        z, log_q = self.encoder.sample(observed, noise, progress)
        scale = _standard_deviations(z, observed.visible) if weights.normalise else None

        decoded, decoder_columns = self._decode(z, observed, noise, scale)
        squared_error = (decoded - observed.x).square()
        if weights.mean_error:
            squared_error = squared_error / self.input_dim
        log_p = self.prior.log_prob(z, observed)

        reconstruction = observed.mean(observed.total(squared_error))
        kl = observed.mean(log_q - log_p)
        decoder_21 = observed.mean(observed.total(decoder_columns))
        transition_11, transition_21 = self._transition_norms(z, observed, scale)

        total = (
            reconstruction
            + weights.beta * kl
            + weights.decoder * decoder_21
            + weights.transition_rows * transition_11
            + weights.transition_columns * transition_21
        )
        prior_loss = self.prior.own_loss(z, observed)
        if prior_loss is not None:
            total = total + prior_loss
        return Loss(total, reconstruction, kl, decoder_21, transition_11, transition_21)

    def _observe(
        self, x: Tensor, visible: Tensor | None, kind: Tensor | None, support: Tensor | None = None
    ) -> Observed:
        observed = Observed.of(x, visible, kind, support)
        if x.shape[-1] != self.input_dim:
            raise ValueError(f"x has {x.shape[-1]} features, but input_dim is {self.input_dim}.")
        self._check_kind(kind)
        latent_shape = [*x.shape[:3], self.latent_dim]
        if observed.support is not None and list(observed.support.shape) != latent_shape:
            found = list(observed.support.shape)
            raise ValueError(f"support must have the shape of z, {latent_shape}, not {found}.")

        observed.x = self._in_own_dtype(observed.x)
        return observed

    def _in_own_dtype(self, values: Tensor) -> Tensor:
        return values.to(next(self.parameters(), values).dtype)

    def _check_kind(self, kind: Tensor | None) -> None:
        if kind is None or torch.compiler.is_compiling():  # a graph cannot branch on values
            return
        kind = torch.as_tensor(kind)
        unknown = kind[(kind < 0) | (kind >= self.kinds)]
        if len(unknown):
            raise ValueError(
                f"kind must be from 0 to {self.kinds - 1}, not {int(unknown[0])}. "
                "For more kinds, build the model with a larger kinds=."
            )

    def _decode(
        self, z: Tensor, observed: Observed, noise: Noise, scale: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return g(z) ``[B, T, N, D]``, and the norms ``[B, T, N, L]`` of the columns of J_g."""
        inputs = torch.where(observed.active, z, 0)
        inputs = observed.with_kind(inputs, self._decoder_kinds)
        if not self.weights.decoder:
            return self.decoder(inputs).to(z.dtype), torch.zeros_like(z)

        projection = None if self.weights.exact else noise
        decoded, norms = outputs_and_column_norms(self.decoder, inputs, projection)
        norms = torch.where(observed.active, norms[..., : self.latent_dim], 0)
        if scale is not None:
            norms = norms * scale
        return decoded, norms

    def _transition_prior(self) -> TransitionPrior | None:
        """Return the part of the prior that models f, if it has one."""
        if isinstance(self.prior, SupportPrior):
            return self.prior.on
        return self.prior if isinstance(self.prior, TransitionPrior) else None

    def _transition_norms(
        self, z: Tensor, observed: Observed, scale: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return |J_f|₁,₁ and |J_f|₂,₁. Only a ``TransitionPrior`` has such a Jacobian."""
        is_penalised = self.weights.transition_rows or self.weights.transition_columns
        transition = self._transition_prior()
        if not is_penalised or transition is None:
            return z.new_zeros(()), z.new_zeros(())
        norm_11, norm_21 = transition.jacobian_norms(z, observed, scale)
        return observed.mean(norm_11), observed.mean(norm_21)
