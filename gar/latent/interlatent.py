"""InterLatent: a sequential variational autoencoder whose latents may go missing."""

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
        if not isinstance(weights, LossWeights | None):
            raise TypeError("weights must be a gar.LossWeights, such as LossWeights(beta=0.1).")
        if not isinstance(prior, Prior | None):
            raise TypeError("prior must be an instance of a subclass of gar.Prior.")
        if infer_support and (past or isotropic or encoder is not None):
            raise ValueError("infer_support has its own encoder. Drop encoder, past and isotropic.")

        self.input_dim = input_dim
        self.latent_dim = latent_dim
        self.kinds = kinds
        self.weights = weights or LossWeights()
        if infer_support and "beta" not in self.weights.model_fields_set:
            self.weights = self.weights.model_copy(update={"beta": 1.0})  # a flow loses nothing

        if encoder_depth is None:
            encoder_depth = 8 if infer_support else 1  # a flow's layers are only L units wide
        self.encoder: GaussianEncoder | FlowEncoder
        if infer_support:
            self.encoder = FlowEncoder(input_dim, latent_dim, encoder_depth)
        elif encoder is None:
            inputs = input_dim * (past + 1) + kinds - 1
            network = mlp(inputs, 2 * latent_dim, hidden_dim, encoder_depth, leaky_outputs)
            self.encoder = GaussianEncoder(network, past, kinds, isotropic)
        else:
            self.encoder = GaussianEncoder(encoder, past, isotropic=isotropic)

        if prior is None:
            prior_class = SupportPrior if infer_support else TransitionPrior
            prior = prior_class(latent_dim, prior_dim, bends, neighbours=True, kinds=kinds)
        self.prior = prior

        self._decoder_kinds = kinds if decoder is None else 1
        if decoder is None:
            inputs = latent_dim + kinds - 1
            decoder = mlp(inputs, input_dim, hidden_dim, decoder_depth, leaky_outputs)
        self.decoder = decoder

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

        decoded, decoder_columns = self._decode_with_norms(z, observed, noise, scale)
        squared_error = (decoded - observed.x).square()
        if weights.mean_error:
            squared_error = squared_error / self.input_dim
        log_p = self.prior.log_prob(z, observed)
        if log_p.shape != log_q.shape:  # it would be broadcast, and train something else
            found = f"{type(self.prior).__name__}.log_prob gave the shape {list(log_p.shape)}"
            raise ValueError(f"{found}. Return one number for each clip, as observed.total does.")

        reconstruction = observed.mean(observed.total(squared_error))
        kl = observed.mean(log_q - log_p)
        decoder_21 = observed.mean(observed.total(decoder_columns))
        transition_11 = transition_21 = z.new_zeros(())
        if weights.transition_rows or weights.transition_columns:
            transition_11, transition_21 = self.prior.jacobian_norms(z, observed, scale)

        total = (
            reconstruction
            + weights.beta * kl
            + weights.decoder * decoder_21
            + weights.transition_rows * transition_11
            + weights.transition_columns * transition_21
            + self.prior.own_loss(z, observed)
        )
        return Loss(total, reconstruction, kl, decoder_21, transition_11, transition_21)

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
        return self.encoder.encode(self._observe(x, visible, kind))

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
        latents = self._observe(z, visible, kind, name="z")
        inputs = latents.with_kind(latents.x, self._decoder_kinds)
        return zero_missing(self.decoder(inputs), latents.visible)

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
        return self.prior.carry_forward(self._observe(z, visible, kind, name="z"))

    def start_from(self, x: Tensor, visible: Tensor | None = None, *, seed: int = 0) -> None:
        """Start a model with ``infer_support`` from the independent components of ``x``.

        Call it once before training, with a few thousand steps or more. Otherwise the model starts
        from the first batch that it sees.

        Arguments:
            x: As in ``encode``. Each feature should have a mean near 0 and a spread near 1.
            visible: As in ``encode``.
            seed: The seed of FastICA.
        """
        observed = self._observe(x, visible, kind=None)
        self.encoder.start_from(observed, seed)

        size = observed.x[observed.visible].square().mean().sqrt()
        if size > 5:  # the squared error then drowns the support's prior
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
        observed = self._observe(x, visible, kind)
        return self.prior.activity(self.encoder.encode(observed), observed)

    def _decode_with_norms(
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

    def _observe(
        self,
        x: Tensor,
        visible: Tensor | None,
        kind: Tensor | None,
        support: Tensor | None = None,
        name: str = "x",
    ) -> Observed:
        """Check a caller's features ``x``, or latents if ``name`` is "z", against this model."""
        observed = Observed.of(x, visible, kind, support, name)
        if name == "x" and x.shape[-1] != self.input_dim:
            raise ValueError(f"x has {x.shape[-1]} features, but input_dim is {self.input_dim}.")
        if name == "z" and x.shape[-1] != self.latent_dim:
            raise ValueError(f"z has {x.shape[-1]} latents, but latent_dim is {self.latent_dim}.")

        # A compiled graph cannot branch on values.
        if kind is not None and not torch.compiler.is_compiling():
            kind = torch.as_tensor(kind)
            unknown = kind[(kind < 0) | (kind >= self.kinds)]
            if len(unknown):
                raise ValueError(
                    f"kind must be from 0 to {self.kinds - 1}, not {int(unknown[0])}. "
                    "For more kinds, build the model with a larger kinds=."
                )

        latent_shape = [*x.shape[:3], self.latent_dim]
        if observed.support is not None and list(observed.support.shape) != latent_shape:
            found = list(observed.support.shape)
            raise ValueError(f"support must have the shape of z, {latent_shape}, not {found}.")

        observed.x = observed.x.to(next(self.parameters(), x).dtype)
        return observed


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


def _standard_deviations(z: Tensor, visible: Tensor) -> Tensor | None:
    """Return each component's over the visible actors, ``[L]``. It takes two actors to have any."""
    samples = z[visible]
    if len(samples) < 2:
        return None
    return samples.std(0)


def _check_at_least(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if size < least:
            raise ValueError(f"{name} must be at least {least}, not {size}.")
