from django.contrib import admin

from editor_actions.admin import EditorActionsMixin
from tests.shop.models import Category, Product, SaleProduct


@admin.register(Category, Product, SaleProduct)
class ShopAdmin(EditorActionsMixin, admin.ModelAdmin):
    pass
