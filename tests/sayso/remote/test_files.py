"""An application's tools take and return files."""

from contextlib import closing

from pydantic import BaseModel
from sayso_client.serving import File

from sayso import workflow
from tests.support.applications import App
from tests.support.engine import output
from tests.support.files import phone_photo


class Scan(BaseModel):
    copies: list[File]


def test_a_phone_photo_goes_to_an_application_and_comes_back_inside_its_result(engine):
    with closing(App()) as app:

        @app.tools.tool(effect="read")
        def scan(photo: File) -> Scan:
            return Scan(copies=[File(f"copy of {photo.name}", photo.data, photo.media_type)])

        listed = app.listed()["scan"]

        @workflow
        def scanning(ctx):
            [copy] = ctx.call(listed, photo=ctx.files[0])["copies"]
            return [copy.name, copy.data == phone_photo().data]

        assert output(engine.run(scanning, files=[phone_photo()])) == ["copy of IMG_0001.jpg", True]
