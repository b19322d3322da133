"""Each of the ready site's writers through the Python API, on small and large records."""

import sys
from io import BytesIO

from benchmarks import work
from benchmarks.host import site
from benchmarks.report import table, timed

SIZES = (200, 2048, 200_000)


def make_records(size):
    from django.core.files.base import ContentFile
    from PIL import Image as Picture

    from editor_site.content.models import ContentElement, Image, Page

    photo = BytesIO()
    Picture.radial_gradient("L").resize((2400, 1600)).convert("RGB").save(photo, "JPEG")
    records = {Page: [], ContentElement: [], Image: []}
    for number in range(work.BATCH):
        page = Page.objects.create(title=work.title(number), slug=f"page-{number}")
        image = Image.objects.create(file=ContentFile(photo.getvalue(), "photo.jpg"))
        element = page.elements.create(header="Advice", text=work.body(number, size), image=image)
        for record in (page, image, element):
            records[type(record)].append(record.pk)
    return records


def main(url, folder):
    editor, approver = site.start(url, folder)
    from agent_runtime.models import Configuration, LanguageModel
    from approvals.api import approve, pending, undo
    from editor_actions.api import plan_batch, start_batch
    from editor_site.content.models import ContentElement, Image, Page

    # Room for the translation of the largest record.
    Configuration.objects.update(max_output_tokens=64_000)
    LanguageModel.objects.update(context_size=400_000)
    spare = make_records(200)
    jobs = [
        ("update_page_metadata", Page, {}),
        ("set_file_alternative_text", Image, {}),
        ("create_translation_draft", ContentElement, {"language": "de"}),
        ("create_content_element_draft", Page, {}),
        ("create_page_draft", Page, {}),
        ("move_content_element", ContentElement, {"page": spare[Page][0]}),
        ("attach_file_to_content_element", ContentElement, {"image": spare[Image][0]}),
    ]
    rows = []
    # The first size comes twice, to warm up.
    for size in (SIZES[0], *SIZES):
        records = make_records(size)
        for name, model, choices in jobs:
            inputs = (editor, name, model, records[model], "Add a section on watering.")
            options = {"choices": choices, "only_empty": False}
            _, planning = timed(lambda i=inputs, o=options: plan_batch(*i, **o).estimate)
            batch, proposing = timed(start_batch, *inputs, **options)
            cards = pending(approver)
            assert len(cards) == work.BATCH, (name, batch.counts(), batch.skipped)
            approving = sum(timed(approve, approver, c.run_id, c.digest)[1] for c in cards)
            undoing = sum(timed(undo, approver, card.run_id)[1] for card in cards)
            times = (planning, proposing, approving, undoing)
            rows.append([name, size, *(total / work.BATCH for total in times)])
    header = ["Writer", "Bytes", "Estimate", "Propose", "Approve", "Undo"]
    table("Per record, in twenties (ms)", header, sorted(rows[len(jobs) :]))


main(*sys.argv[1:])
