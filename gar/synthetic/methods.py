"""Building the model of an experiment. Every method is made of the video model's parts."""

from gar.latent.baselines import AdversarialPrior, AuxiliaryPrior, IndependentPrior, SlowPrior
from gar.latent.flow_encoder import FlowEncoder, FlowModel
from gar.latent.interlatent import InterLatent
from gar.latent.networks import ImageDecoder, ImageEncoder
from gar.latent.prior import Prior
from gar.latent.regimes import LabelledRegimePrior, RegimePrior
from gar.latent.support import SupportPrior
from gar.latent.transition import TransitionPrior
from gar.synthetic.settings import MethodSettings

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
