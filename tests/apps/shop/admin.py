from django.contrib import admin

from editor_actions.admin import EditorActionsMixin
from tests.apps.shop.models import Category, Notice, Product, SaleProduct


@admin.register(Category, Notice, Product, SaleProduct)
class ShopAdmin(EditorActionsMixin, admin.ModelAdmin):
    pass
