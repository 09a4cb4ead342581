// One replica of the shop.
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { AppModule } from './app.module.js';
import { createHttpApp } from './infra/http.js';
import { Settings } from './infra/settings.js';

const app = await createHttpApp(AppModule);
app.enableShutdownHooks();

const about = new DocumentBuilder().setTitle('Flash sale').setVersion('1').build();
SwaggerModule.setup('docs', app, () => SwaggerModule.createDocument(app, about));

await app.listen(app.get(Settings).port, '127.0.0.1');
process.send?.({ url: await app.getUrl() });
