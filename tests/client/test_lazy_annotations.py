import sys

import pytest
from sayso_client.signatures import Signature


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Before Python 3.14, such a function cannot be defined.")
def test_what_is_not_shown_may_be_annotated_for_type_checkers_alone():
    def refund(amount: int, session: Session) -> Receipt: ...  # noqa: F821

    signature = Signature(refund, ignore=["session"])

    assert signature.bind(("5", object()), {})[1] == {"amount": 5}
    assert signature.restore({"id": 1}) == {"id": 1}
