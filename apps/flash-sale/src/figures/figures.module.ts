import { Module } from '@nestjs/common';
import { VouchersModule } from '../vouchers/vouchers.module.js';
import { FiguresController } from './figures.controller.js';
import { FiguresService } from './figures.service.js';

@Module({
  imports: [VouchersModule],
  controllers: [FiguresController],
  providers: [FiguresService],
})
export class FiguresModule {}
