from tests.support.providers import _stand_ins, provider, stand_in  # noqa: F401
