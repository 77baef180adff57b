from . import (
    augment as augment,
    distances as distances,
    episodes as episodes,
    errors as errors,
    evaluation as evaluation,
    heads as heads,
    kernels as kernels,
    labelling as labelling,
    losses as losses,
    methods as methods,
    mining as mining,
    networks as networks,
    pairing as pairing,
    patches as patches,
    settings as settings,
    training as training,
)
from .augment import Augmentation as Augmentation, orient as orient
from .data.dataset import Dataset as Dataset
from .data.image_set import ImageSet as ImageSet
from .data.images.preprocessing import Preprocessing as Preprocessing
from .data.open_dataset import open_dataset as open_dataset
from .distances import (
    cosine_similarity as cosine_similarity,
    euclidean as euclidean,
    pairwise_cosine as pairwise_cosine,
    pairwise_euclidean as pairwise_euclidean,
    pairwise_squared_euclidean as pairwise_squared_euclidean,
    unit_length as unit_length,
)
from .episodes import (
    Episode as Episode,
    EpisodeShape as EpisodeShape,
    ImageBank as ImageBank,
    embed_episode as embed_episode,
    sample_episode as sample_episode,
    sample_mask as sample_mask,
    sample_with_classes as sample_with_classes,
)
from .errors import (
    DivergedError as DivergedError,
    FewShotWarning as FewShotWarning,
    InputError as InputError,
)
from .features import Features as Features
from .jobs.alarm import Alarm as Alarm
from .jobs.check import Check as Check
from .jobs.classifier import Classifier as Classifier
from .jobs.compare import (
    Comparison as Comparison,
    compare as compare,
    compare_pairs as compare_pairs,
)
from .jobs.embed_images import embed_images as embed_images
from .jobs.inspection import Inspection as Inspection, Region as Region
from .jobs.inspector import Inspector as Inspector
from .jobs.measure_classifier import measure as measure
from .jobs.measure_inspector import measure_inspector as measure_inspector
from .jobs.measure_pairs import verify as verify
from .jobs.model_choice import choose_model as choose_model
from .jobs.onnx_classifier import OnnxClassifier as OnnxClassifier
from .jobs.onnx_inspector import OnnxInspector as OnnxInspector
from .jobs.prediction import Prediction as Prediction
from .jobs.rejection import Rejection as Rejection
from .jobs.search import Match as Match, search as search
from .jobs.sorter import Sorter as Sorter
from .labelling.pile import Pile as Pile
from .labelling.suggestions import suggest as suggest
from .losses import (
    arcface_loss as arcface_loss,
    contrastive_loss as contrastive_loss,
    cross_entropy_loss as cross_entropy_loss,
    mined_triplet_loss as mined_triplet_loss,
    mse_loss as mse_loss,
    multi_similarity_loss as multi_similarity_loss,
    supervised_contrastive_loss as supervised_contrastive_loss,
    triplet_loss as triplet_loss,
    verification_loss as verification_loss,
)
from .mining import (
    Pairs as Pairs,
    active_share as active_share,
    all_triplets as all_triplets,
    balanced_pairs as balanced_pairs,
    hardest_triplets as hardest_triplets,
    random_triplets as random_triplets,
    semi_hard_triplets as semi_hard_triplets,
)
from .models.backbones import Backbone as Backbone
from .models.encoder import Encoder as Encoder
from .models.file import save_model as save_model
from .models.loading import load_model as load_model
from .models.model import Model as Model
from .pairing import (
    concatenate_pair as concatenate_pair,
    pair_per_class as pair_per_class,
    pair_per_sample as pair_per_sample,
    pool_shots as pool_shots,
)
from .patches import (
    best_cosines as best_cosines,
    distance_to_bank as distance_to_bank,
    match_maps as match_maps,
    match_patches as match_patches,
)

__version__: str
