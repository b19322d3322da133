from modeltranslation.translator import TranslationOptions, register

from tests.apps.newsroom.models import Leaflet


@register(Leaflet)
class LeafletOptions(TranslationOptions):
    fields = ["title"]
