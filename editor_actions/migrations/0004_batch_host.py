from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("editor_actions", "0003_earlier_batches")]

    operations = [migrations.RenameField("batch", "admin_site", "host")]
