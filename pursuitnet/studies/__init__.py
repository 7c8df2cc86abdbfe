"""Studies that need two domains: evolved prey, the exposure fitness, proteanism and both papers."""

from typing import TYPE_CHECKING

from pursuitnet.core import create_lazy_getattr

if TYPE_CHECKING:
    from pursuitnet.studies.evolved_prey import EvolvedPrey
    from pursuitnet.studies.exposure import RunExposure
    from pursuitnet.studies.proteanism.measure import Proteanism, measure_proteanism

__all__ = ["EvolvedPrey", "Proteanism", "RunExposure", "measure_proteanism"]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "evolved_prey": ["EvolvedPrey"],
        "exposure": ["RunExposure"],
        "proteanism.measure": ["Proteanism", "measure_proteanism"],
    },
)
